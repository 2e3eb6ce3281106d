"""All that is learned from outcomes: calibrators, levels and the lists behind a promise. It knows no RecBole."""
