"""The text tasks, which read tables.

`pairs` feeds BERT, `documents` feeds models of several fields, and `tokenizers` turns text into ids.
"""
