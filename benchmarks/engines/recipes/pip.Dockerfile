# A stack from wheels. packages.txt holds its requirements.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY packages.txt /opt/packages.txt
RUN python3 -m venv /opt/stack \
    && /opt/stack/bin/pip install --no-cache-dir --progress-bar off --disable-pip-version-check \
        --requirement /opt/packages.txt
ENV PATH=/opt/stack/bin:$PATH
