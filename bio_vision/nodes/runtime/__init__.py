"""Infrastructure that all nodes share: lifecycle, parameters, subscriptions and DDS."""
