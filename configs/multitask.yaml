# One encoder with three heads: sentence pairs, a tagger and a masked language model.
# docs/mixing.md explains each key.
task: mixture
batch_size: 16

tasks:
  paraphrase:
    weight: 2
    task: pairs
    files: {train: data/mrpc/train.tsv, eval: data/mrpc/dev.tsv}
    columns: {Quality: label, "#1 String": text_a, "#2 String": text_b}
    <<: &encoder
      tokenizer: data/bert
      layout: keras_hub
      max_len: 128

  entities:
    task: tagging
    files: {train: data/ner/train.conll, eval: data/ner/dev.conll}
    <<: *encoder

  mlm:
    task: language_model
    objective: masked
    files: {train: data/corpus/train.jsonl, eval: data/corpus/dev.jsonl}
    <<: *encoder
