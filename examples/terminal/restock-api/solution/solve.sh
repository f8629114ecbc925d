#!/bin/bash
curl --silent --request POST http://127.0.0.1:8000/order/anchor/7
curl --silent --request POST http://127.0.0.1:8000/order/rope/1
