"""Re-identification: features, blackouts, id switches and named individuals."""
