"""Training: the plan, the recipes, the loop, and runs that can be resumed."""
