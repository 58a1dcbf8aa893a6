"""Text to token ids.

`tokenizer` is what the tasks use, and `loading` makes one from a config: with `hugging_face` from a tokenizer.json,
or with `vocabulary` from a BERT vocab.txt. `wordpiece` is BERT's tokenizer in graph ops.
"""
