# Named entities for a BERT token classifier, from CoNLL files with a word and its tag on each line.
# docs/tagging.md explains each key.
task: tagging
files:
  train: data/ner/train.conll
  eval: data/ner/dev.conll

# A model's folder: hf download google-bert/bert-base-cased --include '*.json' --local-dir data/bert
tokenizer: data/bert
max_len: 128
pad_multiple: 32
batch_size: 16
