#!/bin/bash
cp /solution/durations.py /app/durations.py
