"""What a tool writes to state that it shares with the program, so that a frozen call writes it too.

`objects` says what counts as state, `snapshot` copies it, `changes` turns two snapshots into JSON,
and `apply` carries that JSON out. `ledger` decides which tool made a change, and keeps the order.
`check` says beforehand whether the changes fit the state that a rerun has.
`probe` notices the changes that cannot be stored, with `fingerprint`, `native` and `background`.
"""
