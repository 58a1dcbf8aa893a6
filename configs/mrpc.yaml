# Paraphrase detection with BERT, on the Microsoft Research Paraphrase Corpus as GLUE lays it out.
# docs/text.md explains each key.
task: pairs
files:
  train: data/mrpc/train.tsv
  eval: data/mrpc/dev.tsv
  predict: data/mrpc/test.tsv
# The file's names, and ours. The test file has no Quality, and prediction does not ask for it.
columns:
  Quality: label
  "#1 String": text_a
  "#2 String": text_b

vocab_path: data/bert/vocab.txt
max_len: 128

batch_size: 32
# Batch rows of like length: little padding, and only eight shapes to compile.
length_buckets: 8
# For KerasHub's BERT: token_ids, segment_ids and padding_mask.
# layout: keras_hub
