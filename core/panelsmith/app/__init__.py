"""Streamlit state, background jobs and shared widgets."""
