#!/bin/bash
# One point of a sweep per array task. SkillOS submits it, for the points that have not finished:
#
#   skillos sweep recipe=one_gpu rewards.compression=0,0.05,0.2 --slurm
#   skillos sweep recipe=alfworld rewards.content=0.1,0.3 --slurm --nodes=2 --gpus-per-node=8 --exclusive
#
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-gpu=8
#SBATCH --mem-per-gpu=96G
#SBATCH --time=1-00:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@1800
#SBATCH --open-mode=append

# With exec, Slurm's warning of the time limit reaches SkillOS, which saves and requeues this task.
exec python -m skillos sweep "$@" --launch --point "${SLURM_ARRAY_TASK_ID:?submit it with skillos sweep --slurm}"
