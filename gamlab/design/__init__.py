"""Terms, constraints and penalty structure."""
