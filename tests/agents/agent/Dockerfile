# libraries.in names the libraries, and libraries.txt pins all that they need.
ARG BASE
FROM ${BASE}
ARG PIP_INDEX_URL
COPY libraries.in libraries.txt host-ca.pem /
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv \
 && python3 -m venv /opt/agent \
 && /opt/agent/bin/pip install --no-cache-dir --no-compile --cert /host-ca.pem -r /libraries.in -c /libraries.txt
# A read-only root cannot cache bytecode, and importing compiles only the part that is used.
RUN LITELLM_LOCAL_MODEL_COST_MAP=True /opt/agent/bin/python -c "import agents.mcp, litellm.mcp_client, \
langchain.agents, langchain.mcp, langchain_anthropic, langchain_google_genai, langchain_openai, openai.resources, \
pydantic_ai.mcp, pydantic_ai.models.anthropic, pydantic_ai.models.google, pydantic_ai.models.openai"
COPY agent.py /
