"""Text, pictures, the dashboard and metrics. They only read results."""
