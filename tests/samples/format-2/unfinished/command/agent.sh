# The system of this sample. The run folder holds its results: never edit it.
# In cycle n it learns to give the remainder n - 1 of a division by 3.
action=$1 state=$2 seed=$3 calls=$(dirname "$0")/calls
known=$(cat "$state/known")

note() {
    [ -f "$calls/log" ] || return 0
    if [ -f "$calls/hold" ] && [ "$1" = "seed 1 learn 2" ]; then
        : > "$calls/held"
        sleep 600
    fi
    echo "$1" >> "$calls/log"
}

if [ "$action" = learn ]; then
    cat > /dev/null
    note "seed $seed learn $PYTEST_RSIBENCH_CYCLE"
    echo $((known + 1)) > "$state/known"
else
    number=$(cat)
    note "seed $seed knows $known solve $number"
    if [ $((number % 3)) -lt "$known" ]; then echo $((number % 3)); else echo "?"; fi
fi
