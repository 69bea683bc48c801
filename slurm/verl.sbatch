#!/bin/bash
# Train with verl. The servers fill the last nodes; Ray's head and workers take the others.
#
#   sbatch slurm/verl.sbatch recipe=alfworld
#   sbatch --nodes=4 slurm/verl.sbatch recipe=webshop launch.servers.executor.replicas=14
#
#SBATCH --job-name=skillos-verl
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1-00:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@1800
#SBATCH --open-mode=append

# With exec, Slurm's warning of the time limit reaches SkillOS, which saves and requeues the job.
exec python -m skillos launch train recipe=alfworld "$@" backend=verl
