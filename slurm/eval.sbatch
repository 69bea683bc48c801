#!/bin/bash
# Compare methods, with the servers that they need.
#
#   sbatch slurm/eval.sbatch recipe=alfworld 'methods=[none,skillos]' curator=exported launch.servers.curator.replicas=2
#
#SBATCH --job-name=skillos-eval
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-gpu=8
#SBATCH --mem-per-gpu=96G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@600
#SBATCH --open-mode=append

# With exec, Slurm's warning of the time limit reaches SkillOS, which stops and requeues the job.
exec python -m skillos launch eval "$@"
