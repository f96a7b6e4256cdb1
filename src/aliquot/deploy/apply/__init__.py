"""Carries a plan out, step by step as the roles ask. It writes only what the plan showed."""
