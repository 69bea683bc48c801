#!/bin/bash
# Train on one node. The servers take the last GPUs; torchrun takes the others.
#
#   sbatch slurm/torchrun.sbatch recipe=one_node
#   sbatch --gpus-per-node=1 slurm/torchrun.sbatch recipe=one_gpu
#
#SBATCH --job-name=skillos-torchrun
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-gpu=8
#SBATCH --mem-per-gpu=96G
#SBATCH --time=1-00:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@1800
#SBATCH --open-mode=append

# With exec, Slurm's warning of the time limit reaches SkillOS, which saves and requeues the job.
exec python -m skillos launch train recipe=one_node "$@" backend=torch
