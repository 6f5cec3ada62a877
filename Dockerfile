FROM python:3.11-slim
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 PORT=8501
WORKDIR /srv/deepfm

COPY requirements.txt .
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch' requirements.txt)"
COPY pyproject.toml README.md Procfile ./
COPY deepfm_core deepfm_core
COPY app app
COPY assets assets
RUN pip install -r requirements.txt && useradd --create-home --uid 1000 deepfm

USER 1000
EXPOSE 8501
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD python -c "import os, urllib.request as web; web.urlopen(f'http://127.0.0.1:{os.environ[\"PORT\"]}/_stcore/health')"
# The Procfile holds the one command that serves the app on a host.
CMD ["sh", "-c", "eval \"exec env $(sed -n 's/^web: //p' Procfile)\""]
