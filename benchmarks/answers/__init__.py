"""What the API answers, declared once. `reports` fills these models, and OpenAPI describes them."""
