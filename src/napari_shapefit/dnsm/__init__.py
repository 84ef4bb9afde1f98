"""The disjunctive normal shape model: a union of soft convex polytopes."""
