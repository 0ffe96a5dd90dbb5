"""The reasoner: it counts rules and peers, and a small network weighs the counts."""
