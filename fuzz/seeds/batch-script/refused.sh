#!/bin/sh
#SBATCH --no-requeue --wrap=true -a 1-30%2 -vW
true
