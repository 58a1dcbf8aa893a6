"""The text tasks, which read tables.

`pairs` feeds encoders, `tagging` token classifiers, `seq2seq` encoder-decoders, `language_model` causal and masked
models, and `documents` models of several fields. All share `task` and `input_fn`, and the classifiers `scores`. The
first four share `config`, `layouts`, `widths`, `buckets` and `statistics`, and `tokenizers` turns their text into ids.
"""
