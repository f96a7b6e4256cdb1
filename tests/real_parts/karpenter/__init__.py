"""Tests with a real Karpenter. They share one lab; docs/karpenter.md says what they need."""
