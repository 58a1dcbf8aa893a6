"""Text to token ids.

`wordpiece` is BERT's tokenizer in graph ops, and `vocabulary` reads its file.
"""
