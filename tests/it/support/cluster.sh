#!/bin/sh
# Keeps a throwaway PostgreSQL cluster in the current folder. Each line of input is a pg_ctl command, answered with
# its exit status. The input ends when the test process does, however it does, and the cluster goes with it.
trap '' PIPE
initdb --username=firegate --auth=trust --encoding=UTF8 --locale=C --no-sync >>log 2>&1
echo $?
while read -r command; do
    # shellcheck disable=SC2086 # the line is a list of arguments
    pg_ctl --wait --log=log $command </dev/null >>log 2>&1
    echo $?
done
pg_ctl --wait --mode=immediate stop >>log 2>&1
rm -rf "$PWD"
