# Workers as Slurm jobs. Copy this, edit it, and on a login node run:
#
#   cpath-race extract cohort.csv --store features --encoder uni --scheduler slurm.yaml
#
# The jobs are cancelled when the command ends. docs/cluster.md says more.
version: 1

# The network that this node shares with the compute nodes; `ip -brief address` lists them.
# The scheduler and the workers listen there, under TLS with a key made for the run.
interface: ib0

jobs: 4               # workers at a time; one that Slurm ends is replaced
gpu: true             # one for each job
cores: 16             # for each job; they decode the slides, so a fast GPU needs many
memory: 48GB
walltime: 04:00:00
folder: slurm-logs    # for the jobs' logs and the run's key; the compute nodes must see it

# partition: gpu
# account: pathology
# directives: ["--constraint=h100"]                       # more #SBATCH lines
# prologue: ["export CPATH_RACE_WEIGHTS=/shared/weights"] # shell lines to run before the worker
# python: apptainer exec --nv /shared/cpath-race.sif python
