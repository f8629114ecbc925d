#!/bin/bash
mkdir -p report
{
    echo route,tickets
    awk -F, '$4 == "paid" { total[$2] += $3 } END { for (route in total) print route "," total[route] }' sales.csv |
        sort -t, -k2 -nr
} > report/totals.csv
