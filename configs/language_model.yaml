# Next-token prediction on a corpus of any size, with documents packed into rows.
# docs/language-models.md explains each key.
task: language_model
files:
  # Texts, prompts and completions, chats or token ids, in any table format. Or a folder of text files.
  train: data/corpus/train.jsonl
  eval: data/corpus/dev.jsonl

# A model's folder: hf download openai-community/gpt2 --include '*.json' --local-dir data/gpt2
tokenizer: data/gpt2
max_len: 1024
batch_size: 8

objective: causal
