#!/bin/bash -l
#SBATCH --job-name="a b" -N2 --time 1-00:00:00  # A remark.
#SBATCH -o 'out\'s.%j' --exclusive --mem=4G
#SBATCH --signal=B:USR1@60 -p
#SBATCH low
#PBS -l nodes=2
srun ./solver
