"""What a model is: item families, parameters, priors and `Spec`. Nothing here knows about data."""
