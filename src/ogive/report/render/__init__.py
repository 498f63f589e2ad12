"""Renderers. Sections become `text` or `html`; charts become `svg` or matplotlib `figures`."""
