"""Runs an async scenario under many schedules on virtual time, and then on the stock loop. Knows nothing of pytest.

`hunt` decides which runs to make, and a `run` is one of them: a `loop`, whose `pace` moves a `clock` by a `schedule`
and waits for `outside` work. `capture` and `deadline` collect its facts, `verdicts` hands those to the classifier, and
`story` puts a failure into words. Only `internals` touches asyncio's private attributes.
"""
