"""From a chat in a table to token ids, and which of those carry loss.

`messages` reads the forms that chats are saved in. `template` finds and renders the model's chat template, and
`grammar` learns from it how turns open and end. `answers` finds the assistant's words in a rendered chat, and
`encoding` finds their tokens and drops the turns that do not fit.
"""
