# Search-v1 for a model that runs on a CPU, where every token costs: an episode is about 500 of them.
env: searchenv/Search-v1
system_prompt: Search twice, then report the documents that the question needs.
tools: [search, report_helpful_ids]
snippet_words: 20
alias_length: 2
max_turns: 3
max_calls: 1
max_tokens: 1024
max_turn_tokens: 80
report_tokens: 64

# The model's own template has no tools, so their schemas would fill 200 tokens of every prompt. This one has
# the same roles and markers, lists tools by name, and writes a call as bare JSON.
chat_template_kwargs:
  chat_template: |-
    {% for message in messages %}<|im_start|>{{ message.role }}
    {{ message.content }}
    {%- if message.role == 'system' %}{% for tool in tools %} {{ tool.function.name }}{% endfor %}{% endif %}
    {%- for call in message.tool_calls %}{"name": "{{ call.function.name }}", "parameters": {{ call.function.arguments | tojson }}}{% endfor %}<|im_end|>
    {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
    {% endif %}
