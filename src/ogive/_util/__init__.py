"""What every layer uses: errors, checks of settings, diagnostics, files and resource limits."""
