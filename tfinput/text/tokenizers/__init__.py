"""Text to token ids.

`tokenizer` is what the tasks use, and `loading` makes one from a config: with `hugging_face` from a tokenizer.json,
or with `wordpiece` from a BERT vocab.txt. Both run through `library`. Users' text goes through
`special_tokens`, which decides what `[SEP]` and its like mean in it.
"""
