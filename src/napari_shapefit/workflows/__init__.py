"""From files to results: what the commands, a batch and the viewer share."""
