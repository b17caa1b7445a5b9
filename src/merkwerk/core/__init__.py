"""The verbs that span all stores: recall, remember, revise, forget, undo and history."""
