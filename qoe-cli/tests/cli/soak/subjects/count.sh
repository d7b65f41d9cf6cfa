#!/usr/bin/env bash
# A program that saves itself, as count.yaml says:  count.sh --state FILE STEPS [--restart]
state=$2 steps=$3 step=0 sum=1 is_stopping=false
trap 'is_stopping=true' TERM
if [ "${4:-}" = --restart ]; then
  read -r step sum <"$state" || exit 1
fi

# On a full disk the last save stays.
save() { echo "$step $sum" >"$state.new" && mv "$state.new" "$state"; }

while ((step < steps)); do
  for ((turn = 0; turn < 2000; turn++)); do
    sum=$(((sum * 31 + turn) % 1000003))
  done
  echo "step $((++step))/$steps"
  if "$is_stopping"; then
    save
    exit 3
  fi
  if ((step % 10 == 0)); then save; fi
done
echo "checksum: $sum"
