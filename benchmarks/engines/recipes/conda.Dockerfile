# A stack from conda-forge. packages.txt holds its exact builds, one to a line.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY packages.txt install_conda.py /opt/
RUN python3 -m venv /tmp/installer \
    && /tmp/installer/bin/pip install --no-cache-dir --progress-bar off \
        --disable-pip-version-check "py-rattler>=0.30,<0.31" \
    && xargs --delimiter='\n' --arg-file=/opt/packages.txt \
        /tmp/installer/bin/python /opt/install_conda.py /opt/stack /tmp/conda \
    && rm -rf /tmp/installer /tmp/conda
ENV PATH=/opt/stack/bin:$PATH
