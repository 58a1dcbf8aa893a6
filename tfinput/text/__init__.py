"""The text tasks, which read tables.

`pairs` feeds encoders, `tagging` token classifiers, `language_model` causal and masked models, and `documents`
models of several fields. The first three share `config`, `task`, `layouts`, `widths` and `statistics`, and
`tokenizers` turns their text into ids.
"""
