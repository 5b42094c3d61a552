# torch.compile builds code at run time. All else works without, so a failure here ends nothing.
RUN command -v g++ \
    || (apt-get update && apt-get install --yes --no-install-recommends g++ \
        && rm -rf /var/lib/apt/lists/*) \
    || echo "No C++ compiler could be installed, so compile will fail in this stack."
