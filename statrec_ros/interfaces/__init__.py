"""The generator of message packages that have no wheel. It imports nothing of statrec_ros."""
