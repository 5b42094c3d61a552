// The batch size follows the topology, unless the user has chosen one of their own.

const topology = document.getElementById("id_topology");
const batch = document.getElementById("id_batch_size");
const usualBatch = () => JSON.parse(topology.dataset.usualBatches)[topology.value] ?? "default";

let suggested = usualBatch();
topology.addEventListener("change", () => {
  if (batch.value === suggested) batch.value = usualBatch();
  suggested = usualBatch();
});
