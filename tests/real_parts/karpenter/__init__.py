"""Tests with a real Karpenter. They share one lab; docs/development/karpenter.md says what they need."""
