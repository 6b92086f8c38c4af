"""From click logs to judgments."""
