"""Result in, Plotly figure out: the charts of the app, the report and notebooks."""
