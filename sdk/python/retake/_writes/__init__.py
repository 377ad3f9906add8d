"""What a tool writes to state that it shares with the program, so that a frozen call writes it too.

`objects` says what counts as state, `snapshot` copies it, `changes` turns two snapshots into JSON,
and `apply` carries that JSON out. `ledger` decides which tool made a change, and keeps the order.
`check` says beforehand whether the changes fit the state that a rerun has.
`reach` finds the variables and the libraries that a tool's code names, by its `bytecode`, and
`modules` says what it does with those.
`probe` notices the changes that cannot be stored, with `fingerprint`, `clients`, `native` and
`background`. It compares the `libraries` that are not `known`, and one that it cannot see into
counts as changed.
"""
