"""Runs one library's tool-calling agent, with nothing set but the model and the tools.

Usage: agent.py LIBRARY PROVIDER, where PROVIDER is the prefix by which that library names the model's provider.
"""

import asyncio
import json
import os
import sys
from urllib.request import urlopen


async def with_pydantic_ai(provider, model, tools_url, system, prompt):
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset

    agent = Agent(f"{provider}:{model}", instructions=system, toolsets=[MCPToolset(tools_url)])
    return (await agent.run(prompt)).output


async def with_langchain(provider, model, tools_url, system, prompt):
    from langchain.agents import create_agent
    from langchain.chat_models import init_chat_model
    from langchain.mcp import MCPAdapter

    if provider == "openai-responses":
        chat_model = init_chat_model(f"openai:{model}", use_responses_api=True)
    else:
        chat_model = init_chat_model(f"{provider}:{model}")
    async with MCPAdapter(tools_url) as adapter:
        agent = create_agent(chat_model, await adapter.list_tools(), system_prompt=system)
        result = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]})
    return result["messages"][-1].text


async def with_litellm(provider, model, tools_url, system, prompt):
    import litellm
    from litellm.mcp_client import call_openai_tool, load_mcp_tools
    from mcp import Client

    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    async with Client(tools_url) as client:
        tools = await load_mcp_tools(client.session, format="openai")
        while True:
            response = await litellm.acompletion(model=f"{provider}/{model}", messages=messages, tools=tools)
            message = response.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = await call_openai_tool(client.session, call)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


async def with_openai_agents(provider, model, tools_url, system, prompt):
    from agents import Agent, Runner, set_default_openai_api
    from agents.mcp import MCPServerStreamableHttp

    set_default_openai_api(provider)
    async with MCPServerStreamableHttp({"url": tools_url}) as server:
        agent = Agent(name="agent", model=model, instructions=system, mcp_servers=[server])
        return (await Runner.run(agent, prompt)).final_output


LIBRARIES = {
    "pydantic-ai": with_pydantic_ai,
    "langchain": with_langchain,
    "litellm": with_litellm,
    "openai-agents": with_openai_agents,
}


async def main(library, provider):
    conch, model = os.environ["CONCH_URL"], os.environ["CONCH_MODEL"]
    while True:
        turn = json.load(urlopen(f"{conch}/turn"))
        answer = await LIBRARIES[library](provider, model, f"{conch}/mcp", turn["system"], turn["prompt"])
        urlopen(f"{conch}/answer", answer.encode())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
